"""The types of attributes and the categories of objects. Both lists are model-labelled."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import inflect

LEFT, RIGHT = "to the left of", "to the right of"


def _listed(**groups: str) -> dict[str, list[str]]:
    return {
        name.replace("_", " "): [word.replace("_", " ") for word in words.split()]
        for name, words in groups.items()
    }


# A run knows the types by name, and has no weights for a new one.
ATTRIBUTE_TYPES = _listed(
    color="white black green blue brown red gray yellow orange dark silver pink tan purple blond "
    "gold beige light_brown light_blue dark_brown dark_blue cream_colored maroon khaki teal navy "
    "brunette black_and_white rainbow_colored light_colored dark_colored",
    material="wood metal glass brick plastic concrete stone leather stainless_steel paper steel "
    "porcelain rubber ceramic cardboard hardwood iron wire chrome denim marble wicker granite "
    "straw asphalt cotton aluminum cloth copper rock wool lace cobblestone bamboo brass tin knit",
    size="large small little tiny huge giant",
    height="tall short high low",
    length="long short_sleeved long_sleeved sleeveless",
    thickness="thick thin wide narrow skinny fat deep shallow",
    shape="round square rectangular triangular octagonal curved arched pointy flat straight bent "
    "curly wavy rounded domed",
    pattern="striped plaid checkered dotted floral patterned plain colorful",
    pose="standing sitting walking lying running jumping crouching crouched kneeling squatting "
    "bending",
    activity="playing eating waiting grazing resting talking driving riding swinging pointing "
    "sleeping drinking posing cooking waving staring reading looking_down looking_up flying",
    sport="surfing skiing skateboarding snowboarding swimming skating",
    age="old young adult baby new antique vintage modern",
    expression="happy smiling sad laughing angry",
    opening="open closed",
    fullness="empty full filled half_full",
    cleanliness="clean dirty rusty stained muddy",
    wetness="wet dry",
    brightness="bright light lit shiny on off illuminated",
    weather="cloudy clear cloudless overcast sunny hazy foggy rainy stormy partly_cloudy",
    ground="snowy grassy sandy rocky paved tiled carpeted bare leafy leafless lush",
    texture="smooth rough soft hard fluffy furry fuzzy calm choppy",
    preparation="cooked sliced chopped cut fried grilled toasted melted raw fresh ripe baked",
    place="indoors outdoors",
    horizontal_position="",
    vertical_position="",
    quality="",
)
PROPERTIES = ("object", *ATTRIBUTE_TYPES, "relation")
OBJECT, RELATION = 0, len(PROPERTIES) - 1
HORIZONTAL, VERTICAL, UNTYPED = range(RELATION - 3, RELATION)
TYPE_OF = {word: kind for kind, words in ATTRIBUTE_TYPES.items() for word in words}

CATEGORIES = _listed(
    person="man woman boy girl child lady guy player people men women children baby skier surfer "
    "skateboarder snowboarder catcher batter umpire spectator couple crowd driver passenger "
    "pedestrian gentleman toddler family athlete worker biker cyclist",
    animal="dog cat horse cow sheep giraffe zebra elephant bird bear goat duck lamb bull calf "
    "puppy kitten donkey deer pig seagull pigeon goose swan monkey polar_bear",
    furniture="table chair bed couch sofa desk shelf cabinet drawer nightstand dresser bookshelf "
    "bookcase cupboard coffee_table side_table end_table dining_table computer_desk armchair "
    "office_chair ottoman closet tv_stand entertainment_center medicine_cabinet",
    device="laptop keyboard computer monitor screen phone cell_phone television remote_control "
    "computer_mouse camera speaker controller wii_controller printer headphones microphone radio "
    "computer_monitor tablet ipod router charger",
    appliance="refrigerator stove oven microwave dishwasher toaster blender coffee_maker "
    "toaster_oven freezer washing_machine mixer gas_stove",
    vehicle="car bus truck train van suv taxi trailer jeep minivan tractor wagon ambulance "
    "fire_truck locomotive train_car carriage school_bus",
    aircraft="airplane jet helicopter",
    watercraft="boat sailboat ship canoe",
    clothing="shirt jacket pants shorts jeans hat cap coat dress glove sock t-shirt sweater vest "
    "suit uniform jersey skirt scarf wetsuit tank_top blouse sweatshirt apron swimsuit bikini "
    "outfit snowsuit dress_shirt robe",
    fruit="apple banana orange lemon strawberry grape pear berry blueberry cherry pineapple lime "
    "watermelon melon peach raspberry kiwi mango avocado",
    vegetable="carrot broccoli tomato lettuce onion pepper potato cucumber spinach cabbage pea "
    "corn olive celery pickle cauliflower asparagus bean zucchini squash",
    meat="bacon ham chicken sausage pepperoni beef steak turkey pork",
    baked_good="bread bun cookie muffin cupcake pastry donut bagel biscuit croissant toast",
    food="pizza sandwich cake cheese hot_dog salad rice soup egg fries hamburger burger pasta "
    "noodles mushroom sauce meat fruit vegetable dessert cereal pie chips nut chocolate shrimp "
    "ice_cream bread donut carrot broccoli",
    drink="wine beer juice coffee soda milk tea",
    utensil="fork knife spoon spatula tongs pan pot cutting_board",
    bag="backpack purse handbag suitcase",
    place="street road sidewalk field beach park kitchen bathroom bedroom living_room forest shore "
    "ocean lake river city airport runway zoo yard parking_lot restaurant store station "
    "train_station stadium skate_park pavement walkway path highway lawn office",
)


def property_of(attribute: str) -> int:
    return PROPERTIES.index(TYPE_OF[attribute]) if attribute in TYPE_OF else UNTYPED


@cache
def plural(name: str) -> str:
    return name if name.endswith("s") or not name[-1].isalpha() else _english().plural_noun(name)


@cache
def categories_of(name: str) -> tuple[str, ...]:
    return tuple(category for category in CATEGORIES if name in members(category))


@cache
def members(category: str) -> frozenset[str]:
    """With their plurals. A word that is no category has none."""
    names = CATEGORIES.get(category, [])
    return frozenset([*names, *map(plural, names)])


@cache
def _english() -> inflect.engine:
    import inflect  # slow to import, and not needed to answer

    return inflect.engine()
