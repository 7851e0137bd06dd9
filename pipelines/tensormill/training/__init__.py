"""What training does with rows once they are read: order, pad, split, convert and sum them up."""
