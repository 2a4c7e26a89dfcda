"""The choices and defaults that the command line and Python share. Imports nothing heavy."""

DEVICES = ("auto", "cpu", "cuda")
NORMALIZATIONS = ("cpm", "tmm", "median-ratio", "upper-quartile", "rank", "usage")
FILTERS = ("expressed", "none")
PRIORS = ("equal", "training")
ORDERS = ("data", "given")
OUTCOMES = ("classes", "value", "survival")
DEFAULT_METHODS = ("auto", "svm", "dca-svm", "gra-gp")
BASELINES = {"classes": "majority", "value": "mean", "survival": "kaplan-meier"}
BASELINE = BASELINES["classes"]
CLINICAL = "clinical"
MAIN_LAYER = "main"
PANEL_SIZES = (1, 2, 5, 10, 20)
DEMO_FOLDER = "demo-results"
