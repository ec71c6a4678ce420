"""Training and comparing models, and selecting the champion."""
