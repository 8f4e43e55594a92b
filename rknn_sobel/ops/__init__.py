"""The built-in specs, a file each. They use the public interface alone, as a user's spec does."""
