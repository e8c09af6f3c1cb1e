from plait.core.config import config
from plait.core.interpreter import run


def run_natively(program, operands):
    before, config.disable_jit = config.disable_jit, True
    try:
        return run(program, operands)
    finally:
        config.disable_jit = before
