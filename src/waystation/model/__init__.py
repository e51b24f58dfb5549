"""The broker's vocabulary: messages, destinations, selectors, settings and the store's contract."""
