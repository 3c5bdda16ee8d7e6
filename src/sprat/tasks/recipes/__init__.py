"""The net, the scaling and the training that suit each kind of data."""
