from streamlin.kernel.auto_encoder import *  # noqa: F403
