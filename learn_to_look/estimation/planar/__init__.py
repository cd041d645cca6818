"""The paper's model: the world is a flat picture that slides as the motors move."""
