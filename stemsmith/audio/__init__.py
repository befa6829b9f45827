"""Reading, converting and writing audio, always as float32 `(channels, samples)`."""
