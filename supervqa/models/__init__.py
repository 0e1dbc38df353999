"""The models: SUPER, the Neural State Machine, and a user's own."""
