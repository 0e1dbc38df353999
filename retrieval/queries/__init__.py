"""A question as a query over the user's own relations. `reader` puts the steps together.

1. The labels and the question's words are looked up in an index of the user's names.
2. Function words give the question's form, its negation, its bounds and its comparison.
3. A beam search over the relations proposes readings, and drops those that no wording can mean.
4. A small network scores each reading, and the choice of none.
5. Unless one choice is sure, an entailment model reads the best few as sentences.
6. The likeliest run as Cypher, unless the question asks for more than they give. Those with one
   answer add their probabilities, and Platt scaling makes the sum a confidence.

`benchmarks/fit_queries.py` fits all of it, to catalogues that are model-written and model-labelled.
"""
