"""The run loop: from a source, through the engine, to sinks and checkpoints."""
