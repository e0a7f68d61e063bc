"Our own benchmarks: `tasks` splits the data, `methods` measures one split, and `runner` keeps the records."
