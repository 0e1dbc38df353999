CREATE NODE TABLE Concept(id INT32, name STRING PRIMARY KEY, degree INT32);
CREATE REL TABLE {relation}(FROM Concept TO Concept, weight DOUBLE, wording STRING, file STRING, source STRING, typed STRING);
