"""Scoring a model that a server holds."""

from contextlib import closing, suppress

from evenhand._backends.server import ModelChanged, ServerBackend
from evenhand._benchmarks.task import PromptTask
from evenhand._common import distributed
from evenhand._common.errors import InputError
from evenhand._pipelines.config import AuditConfig
from evenhand._pipelines.suite import Results, Suite


def score_served(
    config: AuditConfig, suite: Suite, name: object, against: object
) -> tuple[Suite, Results]:
    assert config.base_url is not None
    if not isinstance(name, str) or against is not None:
        raise InputError("With --base-url, give the server's name for one model, and no --against.")
    if distributed.count() > 1:
        raise InputError("Each process would send every request. Run one, with --concurrency.")
    server = ServerBackend(
        name, config.base_url, key_variable=config.api_key_env, concurrency=config.concurrency
    )
    with closing(server):
        suite = suite.fitted(server)
        if isinstance(suite.task, PromptTask):
            server.announce(suite.task.chats(), suite.task.choices)
        with suppress(ModelChanged):
            return suite, suite.score(server)
        return suite, suite.score(server)  # now without the other model's replies
