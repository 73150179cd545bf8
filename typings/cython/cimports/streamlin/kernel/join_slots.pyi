from streamlin.kernel.join_slots import *  # noqa: F403
