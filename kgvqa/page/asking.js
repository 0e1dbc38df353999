// Asking, and the history of one photo's answers.

const MOST_TURNS = 20;

function showSuggestions(questions) {
  byId("suggestions").replaceChildren(...questions.map((question) => button({ class: "quiet" }, () => ask(question), question)));
}

async function answerTo(question, own) {
  if (!own.file) return postJson("ask", { question, labels: own.name && [own.name] });
  const box = own.box;
  await (own.seen ? null : showTopic());
  return post("ask", { question, image: await own.file, box });
}

// What has been removed since the answer is left out.
async function evidenceOf(result) {
  const found = async (pairs) => new Map(await Promise.all(pairs.map(async ([key, value]) => [key, await value.catch(() => null)])));
  const rows = [...edgesByRow(result)].map(([place, [{ file, sheet, row }]]) => [place, get("tables/row", { file, sheet, row })]);
  const examples = citedEdges(result).filter(isExample).map((edge) => [edge.file, examplePhoto(edge.tail_text, edge.file)]);
  const [foundRows, foundExamples] = await Promise.all([found(rows), found(examples)]);
  return { rows: foundRows, examples: foundExamples };
}

function ask(question) {
  return attempt("Answering…", async () => {
    unmark();
    if (!question) throw new Error("Type a question first.");
    const [own, turn] = [topic, newTurn(question)];
    try {
      const result = await answerTo(question, own);
      const found = await evidenceOf(result);
      if (!turn.isConnected) return;
      showAnswer(turn, result, own.seen, found);
    } catch (error) {
      if (!turn.isConnected) return;
      turn.remove();
      byId("question").value ||= question;
      throw error;
    }
    byId("history").children[MOST_TURNS]?.remove();
    turn.scrollIntoView({ block: "nearest" });
  });
}

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const question = byId("question").value.trim();
  byId("question").value = "";
  // A phone's keyboard would cover the answer.
  if (question && !matchMedia("(hover: hover)").matches) byId("question").blur();
  ask(question);
});
