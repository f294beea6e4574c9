/**
 * The part of Mesos's v1 wire format that the adapter reads or writes. A message that is only ever
 * refused is declared empty, as its presence is all that matters.
 */
export const DESCRIPTORS = `
syntax = "proto2";

message Id { required string value = 1; }
message Opaque {}
message Nanoseconds { required int64 nanoseconds = 1; }
message Label { required string key = 1; optional string value = 2; }
message Labels { repeated Label labels = 1; }
message Address { optional string hostname = 1; optional string ip = 2; required int32 port = 3; }
message Url { required string scheme = 1; required Address address = 2; optional string path = 3; }
message Allocation { optional string role = 1; }
message Filters { optional double refuse_seconds = 1; }
message KillPolicy { optional Nanoseconds grace_period = 1; }

enum ValueType { SCALAR = 0; RANGES = 1; SET = 2; TEXT = 3; }
message Scalar { required double value = 1; }
message Range { required uint64 begin = 1; required uint64 end = 2; }
message Ranges { repeated Range range = 1; }
message Resource {
  required string name = 1; required ValueType type = 2; optional Scalar scalar = 3;
  optional Ranges ranges = 4; optional string role = 6; optional Opaque disk = 7;
  optional Opaque reservation = 8; optional Opaque revocable = 9;
  optional Allocation allocation_info = 11; repeated Opaque reservations = 13;
}
message Attribute {
  required string name = 1; required ValueType type = 2; optional Id text = 5;
}

message FrameworkInfo {
  message Capability {
    enum Type {
      UNKNOWN = 0; REVOCABLE_RESOURCES = 1; TASK_KILLING_STATE = 2; GPU_RESOURCES = 3;
      SHARED_RESOURCES = 4; PARTITION_AWARE = 5; MULTI_ROLE = 6; RESERVATION_REFINEMENT = 7;
      REGION_AWARE = 8;
    }
    optional Type type = 1;
  }
  required string user = 1; required string name = 2; optional Id id = 3;
  optional double failover_timeout = 4; optional bool checkpoint = 5; optional string role = 6;
  optional string hostname = 7; optional string principal = 8; optional string webui_url = 9;
  repeated Capability capabilities = 10; optional Labels labels = 11; repeated string roles = 12;
}
message MasterInfo {
  required string id = 1; required uint32 ip = 2; required uint32 port = 3; optional string pid = 4;
  optional string hostname = 5; optional string version = 6; optional Address address = 7;
}
message Offer {
  required Id id = 1; required Id framework_id = 2; required Id agent_id = 3;
  required string hostname = 4; repeated Resource resources = 5; repeated Attribute attributes = 7;
  optional Url url = 8; optional Allocation allocation_info = 10;
}

message CommandInfo {
  message Uri {
    required string value = 1; optional bool executable = 2; optional bool extract = 3;
    optional bool cache = 4; optional string output_file = 5;
  }
  message Variable {
    enum Type { UNKNOWN = 0; VALUE = 1; SECRET = 2; }
    required string name = 1; optional string value = 2; optional Type type = 3;
  }
  message Environment { repeated Variable variables = 1; }
  repeated Uri uris = 1; optional Environment environment = 2; optional string value = 3;
  optional string user = 5; optional bool shell = 6; repeated string arguments = 7;
}
message ContainerInfo {
  enum Type { DOCKER = 1; MESOS = 2; }
  message Mesos { optional Opaque image = 1; }
  required Type type = 1; repeated Opaque volumes = 2; optional Mesos mesos = 5;
}
message TaskInfo {
  required string name = 1; required Id task_id = 2; required Id agent_id = 3;
  repeated Resource resources = 4; optional Opaque executor = 5; optional CommandInfo command = 7;
  optional Opaque health_check = 8; optional ContainerInfo container = 9;
  optional Labels labels = 10; optional KillPolicy kill_policy = 12; optional Opaque check = 13;
  optional Nanoseconds max_completion_time = 14; repeated Opaque limits = 15;
}
message Operation {
  enum Type {
    UNKNOWN = 0; LAUNCH = 1; RESERVE = 2; UNRESERVE = 3; CREATE = 4; DESTROY = 5; LAUNCH_GROUP = 6;
  }
  message Launch { repeated TaskInfo task_infos = 1; }
  message Group { repeated TaskInfo tasks = 1; }
  message LaunchGroup { required Group task_group = 2; }
  optional Type type = 1; optional Launch launch = 2; optional LaunchGroup launch_group = 7;
}

enum TaskState {
  TASK_STARTING = 0; TASK_RUNNING = 1; TASK_FINISHED = 2; TASK_FAILED = 3; TASK_KILLED = 4;
  TASK_LOST = 5; TASK_STAGING = 6; TASK_ERROR = 7; TASK_KILLING = 8; TASK_DROPPED = 9;
  TASK_UNREACHABLE = 10; TASK_GONE = 11; TASK_GONE_BY_OPERATOR = 12; TASK_UNKNOWN = 13;
}
message TaskStatus {
  enum Source { SOURCE_MASTER = 0; SOURCE_AGENT = 1; SOURCE_EXECUTOR = 2; }
  enum Reason {
    REASON_COMMAND_EXECUTOR_FAILED = 0; REASON_EXECUTOR_TERMINATED = 1;
    REASON_FRAMEWORK_REMOVED = 3; REASON_INVALID_OFFERS = 6;
    REASON_CONTAINER_LIMITATION_MEMORY = 8; REASON_RECONCILIATION = 9;
    REASON_AGENT_DISCONNECTED = 10; REASON_AGENT_REMOVED = 11; REASON_TASK_INVALID = 14;
    REASON_CONTAINER_PREEMPTED = 17; REASON_CONTAINER_LAUNCH_FAILED = 21;
    REASON_TASK_GROUP_INVALID = 25; REASON_TASK_KILLED_DURING_LAUNCH = 30;
    REASON_MAX_COMPLETION_TIME_REACHED = 33;
  }
  required Id task_id = 1; required TaskState state = 2; optional string message = 4;
  optional Id agent_id = 5; optional double timestamp = 6; optional Id executor_id = 7;
  optional Source source = 9; optional Reason reason = 10; optional bytes uuid = 11;
}

message Call {
  enum Type {
    UNKNOWN = 0; SUBSCRIBE = 1; TEARDOWN = 2; ACCEPT = 3; DECLINE = 4; REVIVE = 5; KILL = 6;
    SHUTDOWN = 7; ACKNOWLEDGE = 8; RECONCILE = 9; MESSAGE = 10; REQUEST = 11; SUPPRESS = 12;
    ACCEPT_INVERSE_OFFERS = 13; DECLINE_INVERSE_OFFERS = 14; ACKNOWLEDGE_OPERATION_STATUS = 15;
    RECONCILE_OPERATIONS = 16; UPDATE_FRAMEWORK = 17;
  }
  message Constraints { repeated Opaque role_constraints = 1; }
  message Subscribe {
    required FrameworkInfo framework_info = 1; repeated string suppressed_roles = 2;
    optional Constraints offer_constraints = 3;
  }
  message Accept {
    repeated Id offer_ids = 1; repeated Operation operations = 2; optional Filters filters = 3;
  }
  message Decline { repeated Id offer_ids = 1; optional Filters filters = 2; }
  message Roles { repeated string roles = 1; }
  message TaskName { required Id task_id = 1; optional Id agent_id = 2; }
  message Shutdown { required Id executor_id = 1; required Id agent_id = 2; }
  message Acknowledge { required Id agent_id = 1; required Id task_id = 2; required bytes uuid = 3; }
  message Reconcile { repeated TaskName tasks = 1; }
  optional Id framework_id = 1; optional Type type = 2; optional Subscribe subscribe = 3;
  optional Accept accept = 4; optional Decline decline = 5; optional TaskName kill = 6;
  optional Shutdown shutdown = 7; optional Acknowledge acknowledge = 8;
  optional Reconcile reconcile = 9; optional Opaque message = 10; optional Opaque request = 11;
  optional Roles revive = 15; optional Roles suppress = 16;
  optional Subscribe update_framework = 19;
}
message Event {
  enum Type {
    UNKNOWN = 0; SUBSCRIBED = 1; OFFERS = 2; RESCIND = 3; UPDATE = 4; FAILURE = 6; ERROR = 7;
    HEARTBEAT = 8;
  }
  message Subscribed {
    required Id framework_id = 1; optional double heartbeat_interval_seconds = 2;
    optional MasterInfo master_info = 3;
  }
  message Offers { repeated Offer offers = 1; }
  message Rescind { required Id offer_id = 1; }
  message Update { required TaskStatus status = 1; }
  message Failure { optional Id agent_id = 1; }
  message Error { required string message = 1; }
  optional Type type = 1; optional Subscribed subscribed = 2; optional Offers offers = 3;
  optional Rescind rescind = 4; optional Update update = 5; optional Failure failure = 7;
  optional Error error = 8;
}

message Task {
  required string name = 1; required Id task_id = 2; required Id framework_id = 3;
  required Id agent_id = 5; required TaskState state = 6; repeated Resource resources = 7;
  repeated TaskStatus statuses = 8;
}
message OperatorCall {
  enum Type {
    UNKNOWN = 0; GET_HEALTH = 1; GET_VERSION = 3; GET_STATE = 9; GET_AGENTS = 10;
    GET_FRAMEWORKS = 11; GET_TASKS = 13; GET_MASTER = 17; SUBSCRIBE = 18;
  }
  optional Type type = 1;
}
message OperatorResponse {
  enum Type {
    UNKNOWN = 0; GET_HEALTH = 1; GET_VERSION = 3; GET_STATE = 8; GET_AGENTS = 9;
    GET_FRAMEWORKS = 10; GET_TASKS = 12; GET_MASTER = 15;
  }
  message Health { required bool healthy = 1; }
  message VersionInfo { required string version = 1; }
  message Version { required VersionInfo version_info = 1; }
  message AgentInfo {
    required string hostname = 1; repeated Resource resources = 3;
    repeated Attribute attributes = 5; optional Id id = 6;
  }
  message Agent {
    required AgentInfo agent_info = 1; required bool active = 2; required string version = 3;
    repeated Resource total_resources = 7; repeated Resource allocated_resources = 8;
  }
  message Agents { repeated Agent agents = 1; }
  message Framework {
    required FrameworkInfo framework_info = 1; required bool active = 2;
    required bool connected = 3; required bool recovered = 11;
  }
  message Frameworks { repeated Framework frameworks = 1; }
  message Tasks { repeated Task tasks = 2; repeated Task completed_tasks = 3; }
  message State {
    optional Tasks get_tasks = 1; optional Opaque get_executors = 2;
    optional Frameworks get_frameworks = 3; optional Agents get_agents = 4;
  }
  message Master { optional MasterInfo master_info = 1; }
  optional Type type = 1; optional Health get_health = 2; optional Version get_version = 4;
  optional State get_state = 9; optional Agents get_agents = 10;
  optional Frameworks get_frameworks = 11; optional Tasks get_tasks = 13;
  optional Master get_master = 16;
}
message OperatorEvent {
  enum Type { UNKNOWN = 0; SUBSCRIBED = 1; TASK_ADDED = 2; TASK_UPDATED = 3; HEARTBEAT = 9; }
  message Subscribed {
    optional OperatorResponse.State get_state = 1; optional double heartbeat_interval_seconds = 2;
  }
  message TaskAdded { required Task task = 1; }
  message TaskUpdated {
    required Id framework_id = 1; required TaskStatus status = 2; required TaskState state = 3;
  }
  optional Type type = 1; optional Subscribed subscribed = 2; optional TaskAdded task_added = 3;
  optional TaskUpdated task_updated = 4;
}
`;
