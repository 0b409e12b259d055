"""Fit the starters' classifiers, which ship with the package. `make fits` runs this."""

import faircall
from faircall.backends.classifier.fits import SHIPPED, fit_name
from faircall.backends.classifier.fitting import Fitter
from faircall.backends.classifier.saved import write_classifier
from faircall.backends.classifier.training import own_training_cases
from faircall.backends.encoders.catalogue import DEFAULT
from faircall.definitions.starters import FOLDER

for old in SHIPPED.glob("*.json"):
    old.unlink()
for starter in map(faircall.load, sorted(FOLDER.glob("*.yaml"))):
    if starter.backend.trainable:
        cases = own_training_cases(starter)
        fit, _ = Fitter(starter, cases, DEFAULT).fit()
        file = SHIPPED / fit_name(starter, cases, DEFAULT)
        write_classifier(file, starter, fit, len(cases), (), 0.0)
