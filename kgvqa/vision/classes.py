"""What is known of the default detector's classes. It is model-written."""

_ANIMALS = "bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe"
_FRUIT, _VEGETABLES = "banana, apple, orange", "broccoli, carrot"
_DEVICES = "tv, laptop, mouse, remote, keyboard, cell phone"
_APPLIANCES = "microwave, oven, toaster, refrigerator, hair drier"
_UTENSILS = "fork, knife, spoon"
_MEMBERS = {
    "animal, creature": _ANIMALS,
    "mammal": _ANIMALS.removeprefix("bird, "),
    "pet": "cat, dog, bird",
    "vehicle": "bicycle, car, motorcycle, airplane, bus, train, truck, boat",
    "fruit": _FRUIT,
    "vegetable": _VEGETABLES,
    "food, dish, meal, snack": f"{_FRUIT}, {_VEGETABLES}, sandwich, hot dog, pizza, donut, cake",
    "dessert": "donut, cake",
    "furniture": "chair, couch, bed, dining table, bench",
    "seat": "chair, couch, bench",
    "appliance": _APPLIANCES,
    "device, machine, gadget": f"{_DEVICES}, {_APPLIANCES}, clock, parking meter",
    "utensil, cutlery": _UTENSILS,
    "tool": f"{_UTENSILS}, scissors, toothbrush",
    "container": "bottle, cup, bowl, vase, wine glass, suitcase",
    "drink": "bottle, cup, wine glass",
    "bag, luggage": "backpack, handbag, suitcase",
    "toy": "teddy bear, kite, frisbee, sports ball",
    "man, woman, boy, girl, child, kid, guy, lady, baby, player, people": "person",
    "bike": "bicycle, motorcycle",
    "motorbike": "motorcycle",
    "plane, aircraft, jet": "airplane",
    "lorry, van": "truck, car",
    "ship": "boat",
    "sofa": "couch",
    "fridge": "refrigerator",
    "stove, cooker": "oven",
    "television, monitor, screen": "tv, laptop",
    "computer": "laptop, tv",
    "mug, glass": "cup, wine glass",
    "desk": "dining table",
    "doughnut": "donut",
    "racquet": "tennis racket",
    "puppy": "dog",
    "kitten": "cat",
}
KINDS = {
    kind: frozenset(members.split(", "))
    for kinds, members in _MEMBERS.items()
    for kind in kinds.split(", ")
}
"""The classes that a word may stand for."""

OTHER_KINDS = frozenset("bird fish insect plant tree flower mushroom part carton package".split())
"""Words that the user's own things may fall under."""

BACKDROPS = frozenset({"dining table", "bed", "couch", "bench", "chair"})
"""Other things are put on these."""

SENSES = {
    "mouse": (
        "computer, click, cursor, desk, office, keyboard, input device",
        "rodent, animal, pet, cage, cheese, hole, rat, field, house, laboratory, pantry, wheel",
    ),
    "keyboard": ("computer, typing, key, desk, office, input", "piano, organ, music, band"),
    "remote": ("control, television, channel, battery, couch", "distant, far, isolated"),
    "orange": ("fruit, juice, peel, eat, shop, tree, food", "colour, paint, rainbow"),
    "tie": ("neck, clothing, suit, wear, closet, silk", "rope, fasten, draw, game, railway"),
    "train": ("railway, passenger, travel, station, vehicle", "teach, practise, exercise, gown"),
    "sink": ("basin, washing, water, kitchen, bathroom", "drown, ship, fall"),
    "kite": ("toy, string, wind, fly, sky, paper", "bird of prey, hawk"),
    "bowl": ("dish, soup, kitchen, container, food", "bowling, cricket, stadium"),
}
"""For a class whose word is ambiguous: what its sense is about, and what the others are."""
