//! What the hub and the agent both run on.
