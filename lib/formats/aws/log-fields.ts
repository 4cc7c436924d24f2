// The fields of AWS's text logs, from the page on each log's format. A field with no type here is text.
import type { PrimitiveType } from '../../protocol/schema/schema.ts';

export interface TextLog {
  /** For messages. */
  title: string;
  separator: ' ' | '\t';
  /** The fields of a file with no header, in order. */
  fields: readonly string[];
  types: ReadonlyMap<string, PrimitiveType>;
  /** The names in a line, if that is a header. */
  headerIn?(line: string): string[] | undefined;
  /** Set where there is never a header, and AWS has added fields at the end over the years: how many came first. */
  leastFields?: number;
  /**
   * Set where fields are quoted. A client chooses its own user agent, quotes and all, so such a field ends only
   * at a quote after which the line goes on in this way.
   */
  followers?: ReadonlyMap<string, RegExp>;
}

function words(text: string): string[] {
  return text.trim().split(/\s+/);
}

function typed(names: Partial<Record<'long' | 'double' | 'date' | 'timestamp', string>>): TextLog['types'] {
  return new Map(
    Object.entries(names).flatMap(([type, list]) => words(list).map((name) => [name, type as PrimitiveType])),
  );
}

/** `cs(User-Agent)` is `cs_user_agent`. */
export function snakeCase(name: string): string {
  return name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '_')
    .replace(/^_|_$/g, '');
}

export const ALB: TextLog = {
  title: 'a load balancer log',
  separator: ' ',
  fields: words(`
    type time elb client_port target_port request_processing_time target_processing_time response_processing_time
    elb_status_code target_status_code received_bytes sent_bytes request user_agent ssl_cipher ssl_protocol
    target_group_arn trace_id domain_name chosen_cert_arn matched_rule_priority request_creation_time
    actions_executed redirect_url error_reason target_port_list target_status_code_list classification
    classification_reason conn_trace_id transformed_host transformed_uri request_transform_status`),
  types: typed({
    timestamp: 'time request_creation_time',
    double: 'request_processing_time target_processing_time response_processing_time',
    long: 'elb_status_code target_status_code received_bytes sent_bytes matched_rule_priority',
  }),
  leastFields: 17,
  followers: new Map([
    ['request', / "/y],
    ['user_agent', / [^\s"]+ (TLS[^\s"]*|-) (arn:[^\s"]+|-)( "|$)/y],
    ['trace_id', / "[^\s"]*" "[^\s"]*"/y],
  ]),
};

export const S3_ACCESS: TextLog = {
  title: 'an S3 access log',
  separator: ' ',
  fields: words(`
    bucket_owner bucket time remote_ip requester request_id operation key request_uri http_status error_code
    bytes_sent object_size total_time turn_around_time referer user_agent version_id host_id signature_version
    cipher_suite authentication_type host_header tls_version access_point_arn acl_required source_region`),
  types: typed({ timestamp: 'time', long: 'http_status bytes_sent object_size total_time turn_around_time' }),
  leastFields: 18,
  followers: new Map([
    ['request_uri', / (\d{3}|-) [^\s"]+( (\d+|-)){4} ["-]/y],
    ['referer', / ("|- )/y],
    ['user_agent', / [^\s"]+($| [^\s"]+ (Sig\w+|-) [^\s"]+ (AuthHeader|QueryString|-) )/y],
  ]),
};

export const CLOUDFRONT: TextLog = {
  title: 'a CloudFront log',
  separator: '\t',
  fields: words(`
    date time x_edge_location sc_bytes c_ip cs_method cs_host cs_uri_stem sc_status cs_referer cs_user_agent
    cs_uri_query cs_cookie x_edge_result_type x_edge_request_id x_host_header cs_protocol cs_bytes time_taken
    x_forwarded_for ssl_protocol ssl_cipher x_edge_response_result_type cs_protocol_version fle_status
    fle_encrypted_fields c_port time_to_first_byte x_edge_detailed_result_type sc_content_type sc_content_len
    sc_range_start sc_range_end`),
  types: typed({
    date: 'date',
    double: 'time_taken time_to_first_byte origin_fbl origin_lbl',
    long: `sc_bytes sc_status cs_bytes fle_encrypted_fields c_port sc_content_len sc_range_start sc_range_end
      timestamp_ms asn`,
  }),
  headerIn: (line) => (line.startsWith('#Fields:') ? words(line.slice('#Fields:'.length)) : undefined),
};

/** These are also fields of other people's files, and so no sign of a flow log. */
const COMMON_WORDS = new Set(words('version protocol packets bytes start end action type region account_id'));

const FLOW_FIELDS = words(`
  version account_id interface_id srcaddr dstaddr srcport dstport protocol packets bytes start end action
  log_status`);

/** Those that a flow log has only if they were chosen. */
const CHOSEN_FLOW_FIELDS = words(`
  vpc_id subnet_id instance_id tcp_flags type pkt_srcaddr pkt_dstaddr region az_id sublocation_type sublocation_id
  pkt_src_aws_service pkt_dst_aws_service flow_direction traffic_path ecs_cluster_arn ecs_cluster_name
  ecs_container_instance_arn ecs_container_instance_id ecs_container_id ecs_second_container_id ecs_service_name
  ecs_task_definition_arn ecs_task_arn ecs_task_id reject_reason resource_id encryption_status`);

const KNOWN_FLOW_FIELDS = new Set([...FLOW_FIELDS, ...CHOSEN_FLOW_FIELDS]);

export const VPC_FLOW: TextLog = {
  title: 'a flow log',
  separator: ' ',
  fields: FLOW_FIELDS,
  types: typed({
    long: `version srcport dstport protocol packets bytes start end tcp_flags traffic_path encryption_status
      packets_lost_no_route packets_lost_blackhole packets_lost_mtu_exceeded packets_lost_ttl_expired`,
  }),
  headerIn(line) {
    if (!/^[a-z][a-z0-9 -]*$/.test(line)) return undefined;
    const names = words(line);
    return names.some((name) => KNOWN_FLOW_FIELDS.has(snakeCase(name))) ? names : undefined;
  },
};

/** Whether a line could be the header of nothing but a flow log. */
export function isFlowHeader(line: string): boolean {
  const names = VPC_FLOW.headerIn?.(line)?.map(snakeCase) ?? [];
  const known = names.filter((name) => KNOWN_FLOW_FIELDS.has(name));
  return known.length > 1 && (known.length > 3 || known.some((name) => !COMMON_WORDS.has(name)));
}
