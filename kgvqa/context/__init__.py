"""From a question and a picture to what they are about, and the graph's candidate answers."""
