from streamlin.kernel.auto_fields import *  # noqa: F403
