"""Downloads what the slow tests need, so that CI can do so while it lints."""

from kgvqa.pretrained import model_files, model_names
from tests.neo4j_server import class_path

if __name__ == "__main__":
    for name in model_names.PINS:
        model_files.folder_of(name)
    class_path()
