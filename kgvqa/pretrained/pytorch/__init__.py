"""Models as transformers runs them: on a GPU, and any that is not a default one."""

from transformers.utils import logging

logging.set_verbosity_error()
logging.disable_progress_bar()
