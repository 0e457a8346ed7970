"""Per-pair formulas, without loops. `interface` defines their signatures."""
