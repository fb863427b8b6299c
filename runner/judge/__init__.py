"""What a launch shows: findings about its status, memory and values, and the verdict that follows."""
