from streamlin.kernel.weights import *  # noqa: F403
