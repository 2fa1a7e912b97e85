"""Hands a model on to other tools."""
