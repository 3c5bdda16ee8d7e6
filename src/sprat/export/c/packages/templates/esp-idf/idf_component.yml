description: "The model @name@"
version: "1.0.0"
dependencies:
  idf: ">=5.0"
