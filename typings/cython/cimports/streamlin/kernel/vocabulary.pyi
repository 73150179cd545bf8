from streamlin.kernel.vocabulary import *  # noqa: F403
