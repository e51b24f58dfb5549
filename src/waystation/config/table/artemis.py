ELEMENTS: dict = {}
