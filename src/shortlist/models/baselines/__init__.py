"""The simplest models, which the others have to beat, and the fallback list."""
