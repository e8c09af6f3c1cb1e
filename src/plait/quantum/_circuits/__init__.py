"""From a traced quantum function to the table of gates that the simulator takes."""
