import { syntaxOf } from "../../job-file/sbatch/getopt.ts";
import { type Accounts, listAccounts, type Row } from "../accounts.ts";
import { CLUSTER_NAME } from "../cluster.ts";
import { connect, Failure, HelpRequest, readCommandLine } from "../invocation.ts";
import { print } from "../text/output.ts";
import { columnsOf, findColumn, Report, type ReportColumn } from "../text/report.ts";

export const usage = `Usage: sacctmgr [-n] [-p | -P] [-s] list|show ENTITY [NAME] [where KEY=VALUE...] [format=FIELDS]
Lists users, accounts, associations, qos, clusters or tres, as Slurm's sacctmgr does.
An account is a role. Change them with \`allot role set\`, and users with \`allot token create\`.`;

const SYNTAX = syntaxOf(`
  s,associations h,help i,immediate n,noheader o,oneliner p,parsable P,parsable2 Q,quiet r,readonly
  usage v,verbose V,version`);

/** In the order in which the start of a name is matched. `_` is a space. */
const COLUMNS = columnsOf(`
  Account Admin%9 Cluster ControlHost%15 ControlPort%12 Def_Acct Def_QOS%9 Descr%20 Flags%40 GraceTime
  GrpCPUs%8 GrpCPUMins%11 GrpJobs%7 GrpMem%7 GrpNodes%8 GrpSubmit%9 GrpTRES%13 GrpTRESMins%13
  GrpTRESRunMin%13 GrpWall%11 ID%6 MaxCPUs%8 MaxCPUMins%11 MaxJobs%7 MaxJobsPA%9 MaxJobsPU%9 MaxNodes%8
  MaxSubmit%9 MaxSubmitPA%11 MaxSubmitPU%11 MaxTRES%13 MaxTRESMins%13 MaxTRESPA%13 MaxTRESPerNode%14
  MaxTRESPU%13 MaxWall%11 MinTRES%13 Name Org%20 ParentName Partition Preempt PreemptExemptTime%19
  PreemptMode%11 Priority QOS%20 RPC%5 Share%9 Type%8 User UsageFactor%11 UsageThres WCKey`);

/** Slurm's names for fields whose headings are shorter. */
const LONG_NAMES: Readonly<Record<string, string>> = {
  adminlevel: "Admin",
  defaultaccount: "Def_Acct",
  defaultqos: "Def_QOS",
  description: "Descr",
  fairshare: "Share",
  grpsubmitjobs: "GrpSubmit",
  grptresrunmins: "GrpTRESRunMin",
  maxjobsperaccount: "MaxJobsPA",
  maxjobsperuser: "MaxJobsPU",
  maxsubmitjobs: "MaxSubmit",
  maxsubmitjobsperaccount: "MaxSubmitPA",
  maxsubmitjobsperuser: "MaxSubmitPU",
  maxtresperaccount: "MaxTRESPA",
  maxtresperjob: "MaxTRES",
  maxtresperuser: "MaxTRESPU",
  maxwalldurationperjob: "MaxWall",
  organization: "Org",
  qoslevel: "QOS",
};

interface Entity {
  /** The column that a bare word is looked for in. */
  readonly key: string;
  readonly format: string;
  /** More, `withassoc`. */
  readonly associated?: string;
  rows(accounts: Accounts, withAssociations: boolean): Row[];
}

const TRES = ["cpu", "mem", "energy", "node", "billing"].map((Type, at) => ({ Type, ID: at + 1 }));

const ENTITIES: Readonly<Record<string, Entity>> = {
  accounts: {
    key: "Account",
    format: "account,descr,org",
    associated: `cluster,parentname,user,share,priority,grpjobs,grpnodes,grpcpus,grpmem,grpsubmit,
      grpwall,grpcpumins,maxjobs,maxnodes,maxcpus,maxsubmit,maxwall,maxcpumins,qos,def_qos`,
    rows: (all, withAssociations) => (withAssociations ? byAccount(all) : all.accounts),
  },
  associations: {
    key: "ID",
    format: `cluster,account,user,partition,share,priority,grpjobs,grptres,grpsubmit,grpwall,
      grptresmins,maxjobs,maxtres,maxtrespernode,maxsubmit,maxwall,maxtresmins,qos,def_qos,grptresrunmin`,
    rows: byAccount,
  },
  clusters: {
    key: "Cluster",
    format: `cluster,controlhost,controlport,rpc,share,grpjobs,grptres,grpsubmit,maxjobs,maxtres,
      maxsubmit,maxwall,qos,def_qos`,
    rows: () => [{ Cluster: CLUSTER_NAME, Share: 1, QOS: "normal" }],
  },
  qos: {
    key: "Name",
    format: `name,priority,gracetime,preempt,preemptexempttime,preemptmode,flags,usagethres,usagefactor,
      grptres,grptresmins,grptresrunmin,grpjobs,grpsubmit,grpwall,maxtres,maxtrespernode,maxtresmins,
      maxwall,maxtrespu,maxjobspu,maxsubmitpu,maxtrespa,maxjobspa,maxsubmitpa,mintres`,
    rows: () => [
      {
        Name: "normal",
        Priority: 0,
        GraceTime: "00:00:00",
        PreemptMode: "cluster",
        UsageFactor: "1.000000",
      },
    ],
  },
  tres: {
    key: "Type",
    format: "type,name%15,id",
    rows: () => [...TRES, { Type: "gres", Name: "gpu", ID: 1001 }],
  },
  users: {
    key: "User",
    format: "user,def_acct,admin",
    associated: `cluster,account,partition,share,priority,maxjobs,maxnodes,maxcpus,maxsubmit,maxwall,
      maxcpumins,qos,def_qos`,
    rows: (all, withAssociations) => (withAssociations ? all.associations : all.users),
  },
  wckeys: { key: "WCKey", format: "wckey,cluster,user", rows: () => [] },
};

/** Each account, and then its users. */
function byAccount({ accounts, associations }: Accounts): Row[] {
  return accounts.flatMap((row) => [
    row,
    ...associations.filter(({ Account }) => Account === row.Account),
  ]);
}

const CHANGES = [
  "add",
  "archive",
  "clear",
  "create",
  "delete",
  "dump",
  "load",
  "modify",
  "remove",
  "update",
];

function columnNamed(typed: string): ReportColumn | undefined {
  const [start = "", width] = typed.trim().toLowerCase().split("%");
  const [, heading] = Object.entries(LONG_NAMES).find(([name]) => name.startsWith(start)) ?? [];
  const column =
    findColumn(COLUMNS, typed) ?? (heading && findColumn(COLUMNS, `${heading}%${width}`));
  return column ? { ...column, name: column.name.replace("_", " ") } : undefined;
}

/** `words` are names, and conditions like `user=ada,bob`. */
function filterOf(words: readonly string[], { key }: Entity): (row: Row) => boolean {
  const wanted = new Map<string, string[]>();
  for (const word of words) {
    const [, typed = "name", values = ""] = /^(?:([^=]+)=)?(.*)$/s.exec(word) ?? [];
    const name = /^names?$/i.test(typed) ? key : columnNamed(typed.replace(/(?<!qo)s$/i, ""))?.name;
    if (name === undefined) throw new Failure(` Unknown condition: ${word}`);
    // There is one cluster, whatever it is called.
    if (name !== "Cluster") wanted.set(name, [...(wanted.get(name) ?? []), ...values.split(",")]);
  }
  return (row) => [...wanted].every(([name, values]) => values.includes(`${row[name] ?? ""}`));
}

export async function run(args: readonly string[]): Promise<number> {
  const { options, operands } = readCommandLine(args, SYNTAX);
  const [verb, noun, ...words] = operands;
  if (verb === undefined) throw new Failure(usage);
  const is = (name: string, typed = verb): boolean => name.startsWith(typed.toLowerCase());
  if (is("help") || is("version")) throw new HelpRequest(is("help") ? "usage" : "version");
  if (!is("list") && !is("show")) {
    if (!CHANGES.some((name) => is(name))) throw new Failure(`invalid keyword: ${verb}`);
    throw new Error(
      "this only lists: use `allot role set` for accounts, and `allot token create` for users",
    );
  }
  const [, entity] = Object.entries(ENTITIES).find(([name]) => noun && is(name, noun)) ?? [];
  if (entity === undefined) {
    const names = '"Account", "Association", "Cluster", "QOS", "TRES", "User", or "WCKey"';
    throw new Failure(`No valid entity in list command\nInput line must include ${names}`);
  }
  const withAssociations =
    options.has("associations") || words.some((word) => /^witha/i.test(word));
  const formats = words.flatMap((word) => /^f(?:ormat)?=(.*)$/is.exec(word)?.[1] ?? []);
  const usual = [entity.format, (withAssociations && entity.associated) || []].flat();
  const columns = (formats.length > 0 ? formats : usual)
    .join()
    .split(",")
    .filter(Boolean)
    .map((typed) => {
      const column = columnNamed(typed);
      if (column === undefined) throw new Failure(`Unknown field '${typed}'`);
      return column;
    });
  const conditions = words.filter(
    (word) => !/^(f(ormat)?=.*|where|tree|with(a|c|d|r|s)\w*|wop\w*)$/is.test(word),
  );
  const isWanted = filterOf(conditions, entity);
  const rows = entity.rows(await listAccounts(await connect()), withAssociations).filter(isWanted);
  const report = new Report(columns, options);
  await print([
    ...report.heading(),
    ...rows.map((row) => report.line(({ name }) => row[name] ?? "")),
  ]);
  return 0;
}
