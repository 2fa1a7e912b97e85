"""What a model's folder says of its training, whatever the network: the record, and what it saw."""
