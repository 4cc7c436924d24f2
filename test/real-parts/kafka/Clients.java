import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.stream.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.serialization.*;

/** Kafka's own clients. Each line of stdin is a command with tabs between its words, and gets one line of JSON. */
public class Clients {
  static String servers;
  static Admin admin;
  static KafkaProducer<byte[], byte[]> producer;
  static final Map<String, KafkaConsumer<byte[], byte[]>> members = new HashMap<>();

  public static void main(String[] args) throws Exception {
    // Without this, the clients' threads would keep a failed program alive.
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    servers = args[0];
    admin = Admin.create(settings());
    producer = new KafkaProducer<>(settings("transactional.id", "test"), new ByteArraySerializer(), new ByteArraySerializer());
    producer.initTransactions();
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) System.out.println(run(line.split("\t", -1)));
    Runtime.getRuntime().halt(0);
  }

  static Properties settings(String... pairs) {
    var settings = new Properties();
    settings.put("bootstrap.servers", servers);
    settings.put("enable.metrics.push", "false");
    for (int i = 0; i < pairs.length; i += 2) settings.put(pairs[i], pairs[i + 1]);
    return settings;
  }

  static String run(String[] words) throws Exception {
    var name = words[1];
    switch (words[0]) {
      case "create" -> admin.createTopics(List.of(new NewTopic(name, Integer.parseInt(words[2]), (short) 1))).all().get();
      case "delete" -> admin.deleteTopics(List.of(name)).all().get();
      case "send" -> send(name, words[2].equals("abort"), Arrays.copyOfRange(words, 3, words.length));
      case "join" -> join(name, words[2], words[3], words[4]);
      case "leave" -> members.remove(name).close();
      case "poll" -> { return event(members.get(name).poll(Duration.ofMillis(200))); }
      case "partitions" -> { return members.get(name).assignment().stream().map(TopicPartition::partition).sorted().toList().toString(); }
      case "commit" -> {
        try {
          members.get(name).commitSync();
        } catch (CommitFailedException | org.apache.kafka.common.errors.RebalanceInProgressException refused) {
          return "false";
        }
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return "true";
  }

  /** One transaction, whose marker leaves a gap in the offsets. An empty value is sent as a tombstone. */
  static void send(String topic, boolean aborts, String[] values) {
    int partitions = producer.partitionsFor(topic).size();
    producer.beginTransaction();
    for (int i = 0; i < values.length; i++)
      producer.send(new ProducerRecord<>(topic, i % partitions, ("key " + i).getBytes(), values[i].isEmpty() ? null : values[i].getBytes()));
    producer.flush();
    if (aborts) producer.abortTransaction();
    else producer.commitTransaction();
  }

  static void join(String name, String group, String topic, String batchSize) {
    var settings = settings("group.id", group, "max.poll.records", batchSize, "enable.auto.commit", "false",
        "auto.offset.reset", "earliest", "isolation.level", "read_committed", "heartbeat.interval.ms", "200", "max.poll.interval.ms", "15000");
    members.put(name, new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer()));
    members.get(name).subscribe(List.of(topic));
  }

  /** A batch, as Lambda hands it to a function. */
  static String event(ConsumerRecords<byte[], byte[]> batch) {
    return batch.partitions().stream()
        .map(part -> batch.records(part).stream().map(Clients::record).collect(Collectors.joining(",", "\"" + part + "\":[", "]")))
        .collect(Collectors.joining(",", "{\"eventSource\":\"SelfManagedKafka\",\"records\":{", "}}"));
  }

  static String record(ConsumerRecord<byte[], byte[]> record) {
    return "{\"topic\":\"%s\",\"partition\":%d,\"offset\":%d,\"timestamp\":%d,\"headers\":[]%s%s}".formatted(
        record.topic(), record.partition(), record.offset(), record.timestamp(), field("key", record.key()), field("value", record.value()));
  }

  static String field(String name, byte[] bytes) {
    return bytes == null ? "" : ",\"%s\":\"%s\"".formatted(name, Base64.getEncoder().encodeToString(bytes));
  }
}
