//! A virtual table that reads one archive file: `table(path, rows, bytes, digest)`.

// rusqlite's virtual-table traits are unsafe to implement. They ask only that each struct is
// `repr(C)` and begins with SQLite's own header, as both here do.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use rusqlite::ffi;
use rusqlite::vtab::{
    Context, CreateVTab, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConnection, VTabCursor,
    VTabKind,
};

use crate::format::{FileReader, FileSeal, Rows};
use crate::lake::Lake;

pub const MODULE: &str = "tidemark_lake";
const ARGUMENTS: [&str; 4] = ["path", "file_rows", "file_bytes", "digest"];

pub struct Access {
    pub lake: AssertUnwindSafe<Option<Arc<dyn Lake>>>,
    pub runtime: tokio::runtime::Handle,
}

pub fn register(db: &rusqlite::Connection, access: Arc<Access>) -> rusqlite::Result<()> {
    const LAKE: Module<LakeTable> = Module::read_only_module();
    db.create_module(MODULE, &LAKE, Some(access))
}

fn failure(cause: impl ToString) -> rusqlite::Error {
    rusqlite::Error::ModuleError(cause.to_string())
}

#[repr(C)]
struct LakeTable {
    base: ffi::sqlite3_vtab,
    access: Arc<Access>,
}

// SAFETY: the header's pointers are used only by SQLite, on the connection's own thread.
unsafe impl Send for LakeTable {}

unsafe impl VTab for LakeTable {
    type Aux = Arc<Access>;
    type Cursor<'a> = Cursor;

    fn connect(
        _: &mut VTabConnection,
        access: Option<&Arc<Access>>,
        _module: &str,
        _database: &str,
        _table: &str,
        arguments: &[&str],
    ) -> rusqlite::Result<(Cow<'static, CStr>, Self)> {
        let width: usize = arguments.concat().parse().map_err(failure)?;
        let hidden = ARGUMENTS.iter().map(|name| format!("{name} HIDDEN"));
        let columns: Vec<String> = hidden.chain((0..width).map(|at| format!("c{at}"))).collect();
        let schema = CString::new(format!("CREATE TABLE x({})", columns.join(", ")))?;
        let access = access.cloned().ok_or_else(|| failure("the module has no lake"))?;
        Ok((schema.into(), Self { base: Default::default(), access }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> rusqlite::Result<bool> {
        let mut given = [false; ARGUMENTS.len()];
        for (constraint, mut usage) in info.constraints_and_usages() {
            if let Some(given) = given.get_mut(constraint.column() as usize)
                && constraint.is_usable()
                && constraint.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ
            {
                usage.set_argv_index(constraint.column() + 1);
                usage.set_omit(true);
                *given = true;
            }
        }
        info.set_estimated_cost(1e6);
        info.set_estimated_rows(100_000);
        Ok(given.iter().all(|given| *given))
    }

    fn open(&self) -> rusqlite::Result<Cursor> {
        Ok(Cursor {
            base: Default::default(),
            access: self.access.clone(),
            file: None,
            rows: None,
            row: 0,
            passed: 0,
        })
    }
}

impl CreateVTab for LakeTable {
    const KIND: VTabKind = VTabKind::Default;
}

#[repr(C)]
struct Cursor {
    base: ffi::sqlite3_vtab_cursor,
    access: Arc<Access>,
    file: Option<FileReader>,
    rows: Option<Rows>,
    row: usize,
    passed: i64,
}

impl Cursor {
    fn next_batch(&mut self) -> rusqlite::Result<()> {
        self.rows = self.file.as_mut().and_then(Iterator::next).transpose().map_err(failure)?;
        self.row = 0;
        Ok(())
    }
}

unsafe impl VTabCursor for Cursor {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, arguments: &Filters<'_>) -> rusqlite::Result<()> {
        let lake = self.access.lake.as_deref();
        let lake =
            lake.ok_or_else(|| failure("this view reads the archive; pass --lake or set TIDEMARK_LAKE"))?;
        let path: String = arguments.get(0)?;
        let seal = FileSeal { rows: arguments.get(1)?, bytes: arguments.get(2)?, digest: arguments.get(3)? };
        self.file =
            Some(self.access.runtime.block_on(FileReader::open(lake, &path, &seal)).map_err(failure)?);
        self.next_batch()
    }

    fn next(&mut self) -> rusqlite::Result<()> {
        self.row += 1;
        self.passed += 1;
        if self.rows.as_ref().is_some_and(|rows| self.row < rows.len()) { Ok(()) } else { self.next_batch() }
    }

    fn eof(&self) -> bool {
        self.rows.is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> rusqlite::Result<()> {
        match (&self.rows, (column as usize).checked_sub(ARGUMENTS.len())) {
            (Some(rows), Some(at)) if at < rows.layout().columns.len() => {
                context.set_result(rows.value(self.row, at))
            }
            _ => context.set_result(rusqlite::types::Null),
        }
    }

    fn rowid(&self) -> rusqlite::Result<i64> {
        Ok(self.passed)
    }
}
