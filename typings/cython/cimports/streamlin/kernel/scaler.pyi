from streamlin.kernel.scaler import *  # noqa: F403
