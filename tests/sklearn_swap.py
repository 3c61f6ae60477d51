"""A pytest plugin that runs scikit-learn's installed tests against our classes.

    PYTHONPATH=tests python -m pytest -p sklearn_swap --family neighbors

Only a case that makes one of our estimators counts.
"""

import functools
import importlib.util
import re
import sys
from importlib import import_module

import pytest

LEAST_SHARE = 0.9


def pytest_addoption(parser):
    parser.addoption("--family", required=True, help="a module of tests/families")


def pytest_configure(config):
    family = import_module(f"families.{config.getoption('family')}")
    config.args[:] = [importlib.util.find_spec(name).origin for name in family.SKLEARN_MODULES]
    config.pluginmanager.register(Swap(family))


def _matches(pattern, name):
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.DOTALL)


class Swap:
    def __init__(self, family):
        self.failures, self.used = family.SKLEARN_FAILURES, False
        self.others = getattr(family, "SKLEARN_OTHERS", [])
        self.least_share = getattr(family, "SKLEARN_LEAST_SHARE", LEAST_SHARE)
        self.unsteady = getattr(family, "SKLEARN_UNSTEADY", [])
        self.bases = getattr(family, "SKLEARN_BASES", {})
        self.names = [ours.__name__ for ours in family.SKLEARN_CLASSES]
        self.passed, self.listed, self.patterns_met = 0, 0, set()
        for ours in [*family.SKLEARN_CLASSES, *getattr(family, "SKLEARN_FUNCTIONS", [])]:
            setattr(import_module(f"sklearn.{ours.__module__.split('.')[1]}"), ours.__name__, ours)
        for ours in family.SKLEARN_CLASSES:
            ours.__init__, ours.fit = self._noting(ours.__init__), self._noting(ours.fit)

    def _noting(self, method):
        @functools.wraps(method)
        def noted(*args, **kwargs):
            self.used = True
            return method(*args, **kwargs)

        return noted

    def pytest_collection_modifyitems(self, items):
        items[:] = [i for i in items if not any(_matches(p, i.name) for p in self.others)]
        for module in {item.module for item in items}:
            for name, ours in self.bases.items():
                if isinstance(theirs := getattr(module, name, None), type):
                    setattr(module, name, (theirs, ours))

    def pytest_runtest_setup(self):
        self.used = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if call.when != "call" or report.skipped:
            return report
        if report.passed:
            self.passed += self.used
            return report
        patterns = [pattern for pattern in self.failures if _matches(pattern, item.name)]
        if patterns:
            self.listed += 1
            self.patterns_met.update(patterns)
            report.outcome, report.wasxfail = "skipped", self.failures[patterns[0]]
        return report

    def pytest_sessionfinish(self, session):
        total = self.passed + self.listed + session.testsfailed
        print(f"\n{self.passed} of {total} cases that use {', '.join(self.names)} pass")
        if session.config.getoption("keyword"):
            return
        if stale := set(self.failures) - self.patterns_met - set(self.unsteady):
            print(f"listed, but no such case fails: {sorted(stale)}", file=sys.stderr)
        if stale or self.passed < self.least_share * max(1, total):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
