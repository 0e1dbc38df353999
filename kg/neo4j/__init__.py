"""The graph on a Neo4j server, beside whatever else its database holds.

    (:KgvqaConcept {name, kgvqa_a, kgvqa_b})      a slot holds [generation, id, degree]
    -[:usedfor {weight, kgvqa_generation}]->      and the other 16 types
    -[:other {wording, file, source, typed}]->    a user's fact, whose slots are kgvqa_c and kgvqa_d
    (:KgvqaState {name: "graph"})                 names the generation in use, and its slot
    (:KgvqaState {name: "lock"})                  locked by the ingest that is running

Generations share their nodes, so what a user attaches to a concept outlives an ingest.
"""
