/**
 * Copies streams between servers by JetStream's snapshots, which keep sequence numbers. Epochs,
 * marks and blobs all refer to those. The client library has no call for this.
 */
import { jetstreamManager, type StreamInfo } from "@nats-io/jetstream";
import { createInbox, type NatsConnection } from "@nats-io/transport-node";

const CALL_MS = 10_000;
/** The server unpacks a snapshot before it answers the last chunk. No disk is slower than this. */
const UNPACKED_BYTES_PER_MS = 5000;

export async function listStreams(connection: NatsConnection): Promise<StreamInfo[]> {
  const { streams } = await jetstreamManager(connection, { timeout: CALL_MS, checkAPI: false });
  const all: StreamInfo[] = [];
  for await (const stream of streams.list()) all.push(stream);
  return all;
}

export async function deleteStream(connection: NatsConnection, name: string): Promise<void> {
  await call(connection, `$JS.API.STREAM.DELETE.${name}`, "");
}

async function call<Answer>(
  connection: NatsConnection,
  subject: string,
  body: string,
  timeout = CALL_MS,
): Promise<Answer> {
  const reply = await connection.request(subject, body, { timeout });
  const answer = reply.json<Answer & { error?: { description: string } }>();
  if (answer.error) throw new Error(`${subject}: ${answer.error.description}`);
  return answer;
}

/** Nothing may write to the stream meanwhile. Only one replica has it all when this returns. */
export async function copyStream(
  { config, state }: StreamInfo,
  from: NatsConnection,
  to: NatsConnection,
  replicas: number,
): Promise<void> {
  const { name } = config;
  const order = JSON.stringify({ config: { ...config, num_replicas: replicas }, state });
  const { deliver_subject: target } = await call<{ deliver_subject: string }>(
    to,
    `$JS.API.STREAM.RESTORE.${name}`,
    order,
  );
  const inbox = createInbox();
  const chunks = from.subscribe(inbox, { timeout: CALL_MS });
  // A connection that is lost drops chunks, and perhaps the empty one that ends them.
  const silence = setTimeout(() => chunks.unsubscribe(), 2 * CALL_MS);
  try {
    const wish = JSON.stringify({ deliver_subject: inbox, no_consumers: true });
    await call(from, `$JS.API.STREAM.SNAPSHOT.${name}`, wish);
    for await (const chunk of chunks) {
      if (chunk.data.length === 0) break;
      const refusal = (await to.request(target, chunk.data, { timeout: CALL_MS })).string();
      if (refusal) throw new Error(`the copy of ${name} was refused: ${refusal}`);
      chunk.respond();
      silence.refresh();
    }
  } finally {
    clearTimeout(silence);
    chunks.unsubscribe();
  }
  await call(to, target, "", CALL_MS + Math.ceil(state.bytes / UNPACKED_BYTES_PER_MS));
}
