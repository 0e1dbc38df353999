CREATE CONSTRAINT kgvqa_concept_name IF NOT EXISTS FOR (c:KgvqaConcept) REQUIRE c.name IS UNIQUE;
CREATE CONSTRAINT kgvqa_state_name IF NOT EXISTS FOR (s:KgvqaState) REQUIRE s.name IS UNIQUE;
