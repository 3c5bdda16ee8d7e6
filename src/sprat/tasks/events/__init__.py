"""Events in long logs and recordings: finding them, scoring them, and choosing the rule."""
