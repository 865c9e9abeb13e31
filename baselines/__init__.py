"""The built-in models. They register through the same entry point as any plugin; listing them imports no torch."""

from baselines import actions, classic, mfas, simple, social, t5, translators, vlm

MODELS = [entry for family in (mfas, simple, classic, t5, vlm, social, actions, translators) for entry in family.MODELS]
