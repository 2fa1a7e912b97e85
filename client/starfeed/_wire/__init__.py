"""Bytes to arrays, by the daemon's description of them. It knows no gRPC and no target."""
