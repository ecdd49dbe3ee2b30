"""How imputations were made, as data. It becomes words only when it is printed."""

from supermice.engine.record.notices import Notice, Topic
from supermice.engine.record.record import AnalysisRecord, ColumnRecord, ModeledTerm, Record

__all__ = ["AnalysisRecord", "ColumnRecord", "ModeledTerm", "Notice", "Record", "Topic"]
