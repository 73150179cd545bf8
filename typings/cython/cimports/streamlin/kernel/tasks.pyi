from streamlin.kernel.tasks import *  # noqa: F403
