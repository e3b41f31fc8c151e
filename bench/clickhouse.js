// Answers each line of SQL with one line: its numbers, or an error.
const session = new (require("chdb").Session)("clickhouse");
require("readline").createInterface({ input: process.stdin }).on("line", (sql) => {
  try {
    console.log(session.query(sql, "TSV").trim());
  } catch (error) {
    console.log("error:", JSON.stringify(error.message));
  }
});
