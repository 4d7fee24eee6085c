"""The Machop transformer. It needs only torch, transformers, numpy and pyarrow."""
