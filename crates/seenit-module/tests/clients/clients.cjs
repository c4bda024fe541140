// Drives the module through node-redis's Bloom API and through ioredis. Takes the server's port.

const { deepStrictEqual: equal } = require("node:assert");
const { createClient, RESP_TYPES } = require("redis");
const IoRedis = require("ioredis");

const address = { host: "127.0.0.1", port: Number(process.argv[2]) };

async function nodeRedis(RESP) {
  const client = await createClient({ socket: { ...address, connectTimeout: 60000 }, RESP }).connect();
  await client.flushAll();

  // Large enough for a dump of several steps, whose iterators must survive as JavaScript numbers.
  await client.bf.reserve("b", 0.01, 20000000, { NONSCALING: true });
  equal(await client.bf.add("b", "a"), true);
  equal(await client.bf.mAdd("b", ["a", "b"]), [false, true]);
  equal((await client.bf.info("b"))["Number of items inserted"], 2);
  const binary = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
  for (let piece = { iterator: 0 }; (piece = await binary.bf.scanDump("b", piece.iterator)).iterator; ) {
    await client.bf.loadChunk("copy", piece.iterator, piece.chunk);
  }
  equal(await client.bf.mExists("copy", ["a", "z"]), [true, false]);

  await client.cf.reserve("c", 1000, { BUCKETSIZE: 4 });
  equal(await client.cf.insert("c", ["a", "a"]), [true, true]);
  equal(await client.cf.del("c", "a"), true);
  equal(await client.cf.count("c", "a"), 1);

  await client.topK.reserve("t", 1, { width: 100, depth: 4, decay: 0.9 });
  equal(await client.topK.add("t", ["a", "b", "b"]), [null, "a", null]);
  equal(await client.topK.listWithCount("t"), [{ item: "b", count: 2 }]);
  equal((await client.topK.info("t")).decay, 0.9);
  await client.close();
}

async function ioRedis() {
  const client = new IoRedis({ ...address, connectTimeout: 60000 });
  equal(await client.call("SEEN.ADD", "s", "a", "a", 7), [1, 0, 1]);
  const token = await client.call("SEEN.REBUILD", "s", "BEGIN");
  await client.call("SEEN.REBUILD", "s", "ADD", token, "7");
  equal(await client.call("SEEN.REBUILD", "s", "COMMIT", token), 1);
  const replies = await client.pipeline().call("BF.ADD", "f", "a").call("BF.ADD", "f", "a").exec();
  equal(replies.map(([error, added]) => error ?? Number(added)), [1, 0]);
  await client.quit();
}

(async () => {
  await nodeRedis(2);
  await nodeRedis(3);
  await ioRedis();
  console.log("passed");
})();
