"""Prints the first line of each key, as people do with redis-py: a pipeline of SADDs."""

import itertools
import sys

import redis

pipeline = redis.Redis(host="127.0.0.1", port=int(sys.argv[1])).pipeline(transaction=False)
with open(sys.argv[2], "rb") as lines:
    while batch := list(itertools.islice(lines, 1000)):
        for line in batch:
            pipeline.sadd("set", line.rstrip())
        sys.stdout.buffer.writelines(itertools.compress(batch, pipeline.execute()))
