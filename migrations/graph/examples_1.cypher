CREATE CONSTRAINT kgvqa_example_key IF NOT EXISTS FOR (e:KgvqaExample) REQUIRE e.key IS UNIQUE;
CREATE CONSTRAINT kgvqa_state_name IF NOT EXISTS FOR (s:KgvqaState) REQUIRE s.name IS UNIQUE;
